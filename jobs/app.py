"""The deployed application. To add a job, write it in a module beside this one and list it here."""

from ackline import App
from jobs.catalog.compile import compile_package
from jobs.catalog.search import reindex_package
from jobs.notifications import deliver

app = App([compile_package, reindex_package, deliver])
lambda_handler = app.lambda_handler
