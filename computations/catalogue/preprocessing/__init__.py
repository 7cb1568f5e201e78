"""From raw scans to maps and measures, which stay at the site."""

COMPUTATIONS = {
    "vbm": "vbm:vbm",
    "fmri-preprocess": "fmri:fmri_preprocess",
    "dti": "dti:dti",
    "wmh": "wmh:wmh",
}
