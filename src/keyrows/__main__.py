from keyrows.cli import launch

launch()
