"""A model or its scorecard, to run where there is no rsql."""

from rsql._util import checks
from rsql.data.related.options import Given, about, check_fit, fixed_time
from rsql.encoding.columns import Column
from rsql.encoding.summaries import AsOf, Relations
from rsql.errors import RsqlError, listing
from rsql.model.document import portable_relations
from rsql.model.fitted import Fitted
from rsql.scoring.card import Card
from rsql.scoring.form import AdditiveForm, Outputs


def query(
    fitted: Fitted,
    rule: AdditiveForm | Card,
    table: str,
    dialect: str,
    wanted: Outputs,
    given: Given,
) -> str:
    from rsql.engine.queries import export

    fitted.schema.needs(fitted.form.sources, given)
    related = []
    if used := portable_relations(fitted):
        as_of = _as_of(used, given.as_of)
        for each in used.tables:
            with about(each.name):
                check_fit(each, as_of)
                name = checks.text("In SQL, its source", given.tables[each.name])
            related.append(export.RelatedTable(each, name, as_of))
    return export.select_statement(rule, table, dialect, wanted, related)


def _as_of(used: Relations, given: object) -> AsOf:
    """A column that training did not have is taken to be of the related tables' type of time."""
    if given is None or (used.as_of and given == used.as_of.name):
        return used.as_of
    times = [each.time for each in used.tables if each.time]
    if (fixed := fixed_time(given)) or not times:
        return fixed
    return Column.of(checks.text("as_of, unless it is a time,", given), -1, times[0].dtype)


def check_alone(fitted: Fitted, call: str, remedy: str) -> None:
    if used := portable_relations(fitted):
        raise RsqlError(
            f"{call} reads one table, and this model sums up "
            f"{listing(each.name for each in used.tables)} too. {remedy}"
        )
