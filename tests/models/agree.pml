// Two ends make the same calls. Whichever comes to one first chooses it, from least to most.

chan chosen[2] = [4] of { byte };

inline agree(me, choice, least, most) {
  atomic {
    if
    :: chosen[me]?choice
    :: empty(chosen[me]) ->
      select(choice : least .. most);
      chosen[1 - me]!choice
    fi
  }
}
