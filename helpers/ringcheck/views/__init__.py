"""Records and findings as text, HTML, plots and widgets. Nothing here reaches the cluster."""
