import numpy as np
import pytest
from helpers import hashing_reader, same_predictions

import squad_workbench as sw

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
SAMPLE = sw.sample()
READERS = {name: hashing_reader(name) for name in ("cheap", "other")}
RUNS = {name: reader.predict(SAMPLE, progress=False) for name, reader in READERS.items()}
LEAST_SURE = RUNS["cheap"].table["null_odds"].abs().sort_values().index.tolist()


def counting(asked):
    ids = {question.question: question.id for question in SAMPLE}

    def read(question, passage):
        asked.append(question)
        return RUNS["other"][ids[question]]

    return sw.Reader.from_function(read, name="other")


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_replay_asks_the_dear_reader_only_what_is_sent(share, tmp_path):
    dear = sw.ensemble(SAMPLE, RUNS, tune=True)
    run = sw.cascade(SAMPLE, RUNS["cheap"], dear, tmp_path / "run", share=share)
    sent = LEAST_SURE[: round(share * len(SAMPLE))]
    assert run.scores["share"] == pytest.approx(100 * len(sent) / len(SAMPLE))
    assert all(run[id].text == (dear if id in sent else RUNS["cheap"])[id].text for id in SAMPLE.ids)

    asked = []
    again = sw.predict(tmp_path / "run", SAMPLE, tmp_path / "again", members={**READERS, "other": counting(asked)})
    assert sorted(asked) == sorted(question.question for question in SAMPLE.subset(sent)) if sent else not asked
    same_predictions(sw.load_predictions(tmp_path / "again"), run)
    assert "skipped" not in again.table


def test_time_and_cost_count_only_what_is_read():
    cheap, dear = (
        sw.Predictions(run.table.assign(latency=seconds, cost=seconds / 100), run.candidates, {"name": name})
        for (name, run), seconds in zip(RUNS.items(), (1.0, 10.0), strict=True)
    )
    run = sw.cascade(SAMPLE, cheap, sw.ensemble(SAMPLE, [cheap, dear]), share=0.25)
    expected = 1 + 10 * run.scores["share"] / 100
    card = sw.scorecard(SAMPLE, [run]).iloc[0]
    assert [card["seconds_per_question"], 100 * card["cost_per_question"]] == pytest.approx([expected] * 2)
    assert run.scores["time_against_dear"] == pytest.approx(100 * expected / 11)


def test_a_dear_run_need_only_cover_the_doubtful_questions():
    doubtful = SAMPLE.subset(LEAST_SURE[: len(SAMPLE) * 2 // 3])
    part = RUNS["other"].subset(doubtful.ids)
    whole, partial = (sw.cascade(SAMPLE, RUNS["cheap"], dear, share=0.4) for dear in (RUNS["other"], part))
    assert whole.table["held_out_answer"].equals(partial.table["held_out_answer"])
    with pytest.raises(sw.WorkbenchError, match="has not read"):
        sw.cascade(SAMPLE, RUNS["cheap"], part, share=0.9)
    with pytest.raises(sw.WorkbenchError, match="not every share"):
        sw.cascade(SAMPLE, RUNS["cheap"], part)


def test_a_step_is_never_fitted_on_skipped_questions():
    doubtful = SAMPLE.subset(LEAST_SURE[: len(SAMPLE) * 2 // 3])
    dear = sw.verify(doubtful, *(run.subset(doubtful.ids) for run in RUNS.values()), blend=True)
    from squad_workbench.steps.cascades import _cascade_evaluator
    from squad_workbench.steps.evaluator import _refitted

    evaluator = _cascade_evaluator(SAMPLE, [RUNS["cheap"], dear], 0.4)
    again = _refitted(evaluator, evaluator.recipes[1], np.ones(len(SAMPLE), dtype=bool))
    assert again.parameters["coefficients"] == pytest.approx(dear.scores["coefficients"])


def test_a_dear_reader_that_is_no_better_gets_nothing():
    assert sw.cascade(SAMPLE, RUNS["cheap"], dict.fromkeys(SAMPLE.ids, "nonsense")).scores["share"] == 0


def test_a_dear_side_with_a_classifier_is_not_needed_for_a_sure_question():
    doubts = sw.Predictions(RUNS["other"].table[["null_probability"]], info={"name": "doubts"})
    run = sw.cascade(SAMPLE, RUNS["cheap"], sw.ensemble(SAMPLE, [RUNS["cheap"], doubts], select="learned"), share=0.3)
    sure = SAMPLE.subset(LEAST_SURE[-1:])
    reader = sw.Reader.load(run, members={"cheap": READERS["cheap"], "doubts": doubts})
    same_predictions(reader.predict(sure, progress=False), run.subset(sure.ids))
