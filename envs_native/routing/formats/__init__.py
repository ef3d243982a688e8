"""The files that hold networks and traffic. Each format is read to a `listing.Listing` or to `rates.Matrix`es."""
