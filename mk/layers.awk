# Fails if a file includes a header of a layer that is not its own or below it.
# The public headers, the model library and the programs may include no inner layer at all.

BEGIN {
    uses["base"] = "base"
    uses["isa"] = "base isa"
    uses["emit"] = "base isa emit"
    uses["emu"] = "base isa emu"
    uses["runtime"] = "base runtime"
    uses["ops"] = "base isa emit runtime ops"
    uses["graph"] = "base isa emit runtime ops graph"
    uses["lm"] = ""
    uses["cli"] = ""
}

/^[ \t]*#[ \t]*include[ \t]*["<].*\// {
    split(FILENAME, path, "/")
    own = path[1] == "src" ? path[2] : path[1]
    split($0, quoted, /["<>]/)
    split(quoted[2], header, "/")
    is_inner = header[1] in uses || quoted[2] ~ /\.\./
    allowed = own in uses ? uses[own] : ""
    if (is_inner && (quoted[2] ~ /\.\./ || !index(" " allowed " ", " " header[1] " "))) {
        printf "%s:%d: %s may not include %s\n", FILENAME, FNR, own, quoted[2]
        failed = 1
    }
}

END {
    exit failed
}
