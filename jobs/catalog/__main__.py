from jobs.catalog.commands import run

run()
