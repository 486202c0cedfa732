"""The one reader of users' tables: CSV and its kin, JSON Lines, Parquet and DataFrames.

```
with open_table("ratings.csv", expect=["user", "rating"]) as table:
    codes, users = table.cells(table.find("user")).categories()
    ratings = read_numbers(table.cells(table.find("rating")))
```
"""

from latent_gym.data.tables.cells import Cells
from latent_gym.data.tables.numbers import read_numbers
from latent_gym.data.tables.opening import TableSource, open_table
from latent_gym.data.tables.table import Table
from latent_gym.data.tables.times import read_times

__all__ = ["Cells", "Table", "TableSource", "open_table", "read_numbers", "read_times"]
