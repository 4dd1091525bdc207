"""A sample shop, whose simulated pipeline fills `observe demo`."""
