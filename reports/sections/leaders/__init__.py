"""The report's first two sections: the answer in brief, and the leaderboard behind it."""
