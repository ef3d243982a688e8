extends: commnet-spread
