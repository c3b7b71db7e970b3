"""From a formula and a source to float64 blocks: levels, transforms and missing rows."""
