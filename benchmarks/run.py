"""Prints benchmark tables as Markdown: `python benchmarks/run.py [NAME ...]`.

A name is that of a section or of a group below, or "all".
The default is main_job.
"""

import sys
import warnings

import accuracy
import baselines
import factor_speed
import file_speed
import filters_and_queries
import glm_speed
import influence
import measuring
import memory_speed
import quantile_speed
import standard_errors

import keyrows as kr

GROUPS = {
    "speed": [*memory_speed.SECTIONS, standard_errors.cost_of_errors, *baselines.SECTIONS],
    "models": [*glm_speed.SECTIONS, *quantile_speed.SECTIONS],
    "with_factors": factor_speed.SECTIONS,
    "influence": influence.SECTIONS,
    "measuring": measuring.SECTIONS,
    "files": [*file_speed.SECTIONS, *filters_and_queries.SECTIONS],
    "accuracy": [*accuracy.SECTIONS, standard_errors.worst_coverage],
}
GROUPS["all"] = [section for group in GROUPS.values() for section in group]
CHOICES = GROUPS | {section.__name__: [section] for section in GROUPS["all"]}

if __name__ == "__main__":
    names = sys.argv[1:] or ["main_job"]
    if not set(names) <= set(CHOICES):
        sys.exit(f"Choose from: {' '.join(CHOICES)}")
    warnings.simplefilter("ignore", kr.KeyrowsWarning)
    warnings.filterwarnings("ignore", "Objective did not converge")  # LassoCV, under correlation
    for name in names:
        for section in CHOICES[name]:
            section()
