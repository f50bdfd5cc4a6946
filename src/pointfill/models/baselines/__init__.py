"""The decoders that the papers compare with, all behind PCN's encoder.

FC and PCN are not here: they are MSPCN with one stage and with two.
"""
