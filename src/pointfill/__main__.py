from pointfill.cli import run

run()
