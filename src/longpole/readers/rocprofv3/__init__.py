"""rocprofv3's three formats. Each module decodes one into the records that `timeline` maps."""
