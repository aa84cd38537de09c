"""The delivery protocol as pure functions of row, message and time.

Most take a row and give the row that should replace it, or the same object where nothing changes. They are
applied in a compare-and-set loop, so each must be right when repeated on a row that it has already changed.
"""
