"""What users keep: model files and worksheets. Every released format must stay readable."""
