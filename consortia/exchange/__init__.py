"""The traffic between the centre and sites: the life of a run, mailboxes, and the file store."""
