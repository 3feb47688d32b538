"""OAuth sign-in. A step that fails raises a `Problem` that names the step and the cause."""
