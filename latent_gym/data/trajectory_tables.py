"""Reading trajectories from users' tables."""

from collections.abc import Sequence

from latent_gym.data.logs.columns import USUAL_NAMES, Request
from latent_gym.data.logs.long import read_long
from latent_gym.data.logs.wide import is_wide, read_wide
from latent_gym.data.tables import TableSource, open_table
from latent_gym.data.trajectories import Trajectories


def read_trajectories(
    path_or_frame: TableSource,
    id: str | None = None,
    time: str | Sequence[str] | None = None,
    state: str | None = None,
    action: str | None = None,
    reward: str | None = None,
    *,
    next_state: str | None = None,
    terminated: str | None = None,
    wide: bool | None = None,
    split: str | None = None,
    padding: str | None = None,
    header: bool = True,
    date_order: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Trajectories:
    """Read a long table (a row a state) or a wide one (a row a trajectory).

    The arguments from `id` to `terminated` name columns, in any letter case. None looks for the usual names,
    and "" does without the column. In a wide table, `state="s"` names the columns s1, s2 and so on,
    and `state="jan..dec"` those from one to the other.

    Args:
        path_or_frame: a DataFrame, or a CSV, TSV, JSON Lines or Parquet file, gzipped or not.
        id: which trajectory a row belongs to.
        time: a number or date that orders the rows, or several such columns. Without one, file order counts.
        state: text stays as typed; numbers from a DataFrame or Parquet file stay numbers.
        action: taken in the row's state.
        reward: for that step.
        next_state: where the step led, which supplies each trajectory's last state.
        terminated: true on the last row if the episode ended there, and was not merely cut off.
        wide: whether a row is a trajectory. By default it is if states are in numbered columns or lists.
        split: what stands between the states, if one cell holds a whole trajectory, as in "home > cart".
        padding: what fills the short rows of a wide table, such as "NA" or "-1", if not blanks.
        header: False for a text file without column names; they are then column1, column2 and so on.
        date_order: "dmy", "mdy" or "ymd", for dates that leave it open.
        decimal: "." or ",", for numbers that leave it open.
        encoding: of a text file, if the guess is wrong.

    Raises:
        ValueError: naming the column, row or value that is missing, unreadable or ambiguous.
    """
    names = {"id": id, "state": state, "action": action, "reward": reward, "next_state": next_state}
    times = None if time is None else [time] if isinstance(time, str | int) else list(time)
    names |= {"terminated": terminated}
    padding = None if padding is None else str(padding)
    request = Request(names, times, split, padding, header, date_order, decimal)
    given = [str(name) for name in (*names.values(), *(times or ())) if name]
    usual = [name for each in USUAL_NAMES.values() for name in each]
    with open_table(
        path_or_frame, expect=given + usual, header=header, split=split, encoding=encoding
    ) as table:
        if wide is None:
            wide = is_wide(table, request)
        return read_wide(table, request) if wide else read_long(table, request)
