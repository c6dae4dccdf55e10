def drawn_before(p):
    return False
