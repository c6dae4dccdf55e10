"""What must hold for a published board of the present protocol. The tests of real boards and of tiny ones share it."""

from bench.protocol.suite import load_suite
from bench.running.staleness import stale_cells
from bench.tuning.trials import plan_trials


def require_made_from_its_suite(results, suite_name, machine):
    """Assert that a board has just the entries that its suite would run today, with the same marks."""
    suite = load_suite(suite_name, {})
    plan = machine.plan(suite)
    assert {str(cell): cell.tuned for cell in plan.cells} == {
        str(record): record.entry.get("tuned") for record in results.records
    }
    assert [str(cell) for cell in stale_cells(plan.cells, results.records)] == []
    if suite.tuning.folder:
        assert [str(cell) for cell in plan.cells if cell.tuned is False] == []
        _require_the_trials_that_the_rule_gives(suite, plan.suite.tuning.method, machine)


def _require_the_trials_that_the_rule_gives(suite, tunings, machine):
    """Follow each search again on its saved figures. It must ask for the same trials, and make the same choice."""
    saved = {(f"{tuning.dataset}, {tuning.model}", tuning.spec): tuning for tuning in tunings}
    for trials in plan_trials(suite, machine):
        for search in trials.searches:
            if not search.space.dimensions:
                continue
            tuning = saved[trials.title, search.spec]
            state = search.state({trial.defense: trial for trial in (tuning.undefended, *tuning.trials)})
            assert (state.trials, state.settings) == (tuning.trials, tuning.settings)
            assert tuning.attacks == [attack.label for attack in trials.workload(search.goal).attacks]
