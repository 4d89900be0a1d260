"""`cadnode microcalc ...`"""

from typer import Typer

app = Typer(help="Train and evaluate the calcification detector.", no_args_is_help=True)
