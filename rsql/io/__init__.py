"""What a user hands over becomes a `Source`: files, frames, relations."""
