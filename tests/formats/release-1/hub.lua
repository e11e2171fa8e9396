hub "release" {
  description = "Releases the git repository in which it is started.",
}
