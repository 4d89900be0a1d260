"""Cosmetic outcome of breast-conserving therapy from a frontal photograph (Guo et al. 2022)."""
