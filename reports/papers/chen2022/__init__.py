"""Chen, Wang and Zou 2022: grouped total correlation and capacity."""
