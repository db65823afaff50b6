"""Writing a run's report, from the findings that it has stored or from new ones."""

import html
from pathlib import Path

from homelearn.core.devices import choose_device
from homelearn.core.ledger import write_aside
from homelearn.core.results import Blocks, Result
from homelearn.data.cache import whole_cache
from homelearn.errors import HomelearnError
from homelearn.fitting.findings import gather_findings
from homelearn.fitting.sample import LOST_CACHE
from homelearn.reports.findings import Findings
from homelearn.reports.page import RunFacts, render_page
from homelearn.reports.verdict import judge
from homelearn.runs.folder import Run
from homelearn.runs.stored import damage_named
from homelearn.training.hardware import reusing_memory


class Report(Result):
    path: str
    verdict: str
    reasons: list[str]

    def blocks(self) -> Blocks:
        return [f"{self.verdict}. {' '.join(self.reasons)}", f"See {self.path}"]

    def _repr_html_(self) -> str:
        page = html.escape(Path(self.path).read_text(encoding="utf-8"))
        return f'<iframe sandbox srcdoc="{page}" width="100%" height="700"></iframe>'


def write_report(run: Run, device: str = "auto", final: bool = False) -> Report:
    """A finished run keeps its findings, as its decoded images are dropped."""
    manifest = run.manifest()
    if manifest.finished:
        with damage_named(run.findings_file):
            findings = Findings.from_dict(run.findings())
    else:
        cache = whole_cache(run.cache_folder)
        if not cache or cache.digest != manifest.digest:
            raise HomelearnError(LOST_CACHE.format(run))
        with reusing_memory(choose_device(device)):
            findings = gather_findings(run, device)
        if final:
            run.write_findings(findings.to_dict())

    facts = RunFacts(
        name=run.path.resolve().name,
        data=manifest.data,
        images=manifest.images,
        steps=manifest.steps,
        choice=manifest.choice,
        skipped=manifest.skipped,
        settings=manifest.settings.to_dict(),
    )
    metrics = run.metrics()
    verdict = judge(findings, metrics, manifest.steps, is_pretrained=manifest.published is not None)
    page = render_page(facts, findings, verdict, metrics)
    file = write_aside(run.report_file, page.encode(errors="backslashreplace"), owns_unlisted=True)
    return Report(path=str(file), verdict=verdict.headline, reasons=verdict.reasons)
