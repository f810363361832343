"""The study model, and its parsers for study files and DIYABC projects."""
