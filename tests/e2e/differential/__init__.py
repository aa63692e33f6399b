"""The same scenarios under upstream's controllers and under sublet's."""
