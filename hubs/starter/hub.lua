-- This file marks the folder as a hub. Scripts are loaded from tools/, flows/, agents/ and a few more.
hub "starter" {
  description = "Greets people.",
}
