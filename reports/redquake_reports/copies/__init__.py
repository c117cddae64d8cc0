"""What people copy from a finding. Each text, run as it stands, shows the finding."""
