from observe.settings import *  # noqa: F403
