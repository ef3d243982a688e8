"""Users' traffic: tables of flights, BlueSky scenarios and ADS-B tracks, each read into flight plans."""
