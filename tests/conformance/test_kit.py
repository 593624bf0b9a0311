from ddf_core.testing import suite_classes

globals().update(suite_classes())
