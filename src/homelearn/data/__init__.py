"""Images as users have them, turned into pixels that an encoder can take."""
