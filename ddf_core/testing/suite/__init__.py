"""The tests of the conformance kit. They take their fixtures from `ddf_core.testing.plugin` alone."""
