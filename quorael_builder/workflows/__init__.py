"""The long steps that join several packages. The API imports each when it is needed."""
