"""Who may open an account, on top of django-allauth."""
