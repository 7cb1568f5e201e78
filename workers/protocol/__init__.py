"""What sites and the centre say to each other, and the secure sum."""

PROTOCOL = 1
