"""The paper's claims, each turned into a statistic, an interval and a verdict."""
