"""From the user's frame to arrays, replayable at predict."""
