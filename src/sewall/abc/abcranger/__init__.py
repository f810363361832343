"""Export of reference tables in the file formats of DIYABC and abcranger."""
