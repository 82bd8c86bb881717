"""Times everything that users call beside its nearest peer, at three sizes, with peak memory."""
