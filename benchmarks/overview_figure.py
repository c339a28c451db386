"""Draw the README's picture: python benchmarks/overview_figure.py"""

from pathlib import Path

from matplotlib.figure import Figure

import bayesmr as bmr
from bayesmr import simulate

figure = Figure((12.6, 3.7), layout="constrained")
left, middle, right = figure.subplots(1, 3)
names = {"exposure_name": "ln LDL cholesterol", "outcome_name": "coronary disease"}
bmr.plot_scatter(bmr.MRModel(bmr.read_mr(simulate.ldl_and_coronary_disease(), **names)).sample(), left)
bmr.plot_studies(bmr.MultiStudyModel(simulate.study_data(variants=6, studies=6, random_seed=3)).sample(), middle)
cohort = simulate.simulate_cohort(2000, 8000, h2=0.5, prevalence=0.01, random_seed=1)
bmr.plot_heritability(
    bmr.AnimalModel(bmr.compute_grm(cohort.genotypes), cohort.phenotype, prevalence=0.01).sample(), right
)
for ax, title in [
    (left, "One study (Waterworth et al. 2010)"),
    (middle, "Many studies (simulated)"),
    (right, "A disease (simulated, true value 0.5)"),
]:
    ax.set_title(title, loc="left", pad=26, fontweight="bold", fontsize=11)
figure.savefig(Path(__file__).parents[1] / "docs/overview.png", dpi=110)
