"""The files that hold networks and traffic. Each is read to a `listing.Listing` or to `rates.TrafficMatrix`es."""
