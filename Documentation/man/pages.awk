# SPDX-License-Identifier: MIT
# awk -f pages.awk -v dir=DIR -v date=DATE -v version=VERSION HEADER... OVERVIEW >rdmanode.7
#
# Writes a man page into DIR for each kernel-doc comment in the headers, and fails on a call or a
# parameter that has none. A one-line comment that stands alone begins a topic. The overview's
# @TOPICS@ becomes each topic's pages, and its definitions that have no page.

function fault(text) {
	printf "%s:%d: error: %s\n", FILENAME, FNR, text >"/dev/stderr"
	failed = 1
}

function replace(text, pattern, before, after,    done) {
	for (done = ""; match(text, pattern); text = substr(text, RSTART + RLENGTH))
		done = done substr(text, 1, RSTART - 1) before substr(text, RSTART, RLENGTH) after
	return done text
}

function verbatim(text) {
	gsub(/\\/, "\\e", text)
	gsub(/\t/, "    ", text)
	return replace(text, "-", "\\", "")
}

function prose(text) {
	gsub(/\\/, "\\e", text)
	text = replace(text, "@[a-z_]+", "\\fI", "\\fP")
	gsub(/\\fI@/, "\\fI", text)
	text = replace(text, "rdmanode_[a-z_0-9]+|RDMANODE_[A-Z_0-9]+", "\\fB", "\\fP")
	text = replace(text, "-E[A-Z0-9]+", "\\fB\\", "\\fP")
	sub(/^[ \t]+/, "", text)
	return (text ~ /^[.']/ ? "\\&" : "") text "\n"
}

function begin_page(line,    words) {
	page = ++pages
	part = "about"
	header[page] = FILENAME
	sub(/.*\//, "", header[page])
	summary[page] = substr(line, index(line, " - ") + 3)
	split(line, words, "[ (]+")
	name[page] = words[1] ~ /^(struct|enum|typedef)$/ ? words[2] : words[1]
	section[page] = name[page] == words[1] ? "3" : "3type"
	if (!index(line, " - ") || name[page] !~ /^rdmanode_/)
		fault("kernel-doc begins with 'rdmanode_NAME() - summary'")
	known[name[page], section[page]] = 1
	topic[page] = topics
	if (section[page] == "3")
		siblings[topics] = siblings[topics] " " name[page] "("
	listed[topics] = listed[topics] ".TP\n.BR " name[page] " (" section[page] ")\n" prose(summary[page])
}

function read_comment(line,    field) {
	mentions[page] = mentions[page] " " line
	if (line ~ /^@[a-zA-Z_0-9.]+:/) {
		part = "fields"
		field = substr(line, 2, index(line, ":") - 2)
		described[page, field] = 1
		text[page, part] = text[page, part] ".TP\n.I " field "\n"
		sub(/^[^:]*: */, "", line)
	} else if (sub(/^Returns?: */, "", line)) {
		part = "return"
		line = toupper(substr(line, 1, 1)) substr(line, 2)
	} else if (line == "") {
		if (part == "fields")
			part = "about"
		gap = 1
		return
	}
	if (gap && text[page, part] != "" && part != "fields")
		text[page, part] = text[page, part] ".PP\n"
	gap = 0
	if (line != "")
		text[page, part] = text[page, part] prose(line)
}

# A callback's own parameters are not the call's: "void (*done)(int err)" counts as "void done".
function check_parameters(code,    list, count, i) {
	gsub(/[\n\t]/, " ", code)
	sub("^.*" name[page] "\\)?\\(", "", code)
	sub(/\)[ ;]*$/, "", code)
	gsub(/\)\([^)]*\)|\[[^]]*\]/, "", code)
	count = code == "void" ? 0 : split(code, list, ",")
	for (i = 1; i <= count; i++) {
		sub(/.*[ *]/, "", list[i])
		if (!((page, list[i]) in described))
			fault("parameter '" list[i] "' of " name[page] "() has no kernel-doc")
	}
}

function end_declaration(code) {
	# The body of an inline function is no part of its interface.
	if (sub(/\)\n\{.*/, ");\n", code))
		sub(/^static inline /, "", code)
	if (!page) {
		if (code !~ /^(#|typedef)/ && match(code, /rdmanode_[a-z_0-9]+\(/))
			fault(substr(code, RSTART, RLENGTH) ") has no kernel-doc")
		plain[topics] = plain[topics] remark code
	} else if (code !~ name[page] "[ ();]") {
		fault("the kernel-doc of " name[page] " stands before something else")
	} else {
		if (code ~ name[page] "\\)?\\(")
			check_parameters(code)
		declared[page] = code
		mentions[page] = mentions[page] " " code
	}
	page = 0
	remark = ""
}

function see_also(page,    rest, word, kind, seen, list) {
	list = ".BR rdmanode (7)"
	seen[name[page], section[page]] = 1
	for (rest = mentions[page] siblings[topic[page]]; match(rest, /rdmanode_[a-z_0-9]+/);) {
		word = substr(rest, RSTART, RLENGTH)
		rest = substr(rest, RSTART + RLENGTH)
		kind = rest ~ /^\(/ ? "3" : "3type"
		if ((word, kind) in known && !seen[word, kind]++)
			list = list ",\n.BR " word " (" kind ")"
	}
	return list "\n"
}

# Lays a prototype out afresh, as one that is aligned with tabs would not fit.
function synopsis(code) {
	if (code !~ /\{/) {
		gsub(/\n[ \t]+/, " ", code)
		if (length(code) > 72 && sub(/\(/, "(\n\t", code))
			gsub(/, /, ",\n\t", code)
	}
	return verbatim(code)
}

function put(title, body) {
	if (body != "")
		printf ".SH %s\n%s", title, body >file
}

function write_page(page,    returns) {
	file = dir "/" name[page] "." section[page]
	returns = text[page, "return"]
	if (section[page] == "3" && declared[page] ~ /^(int|ssize_t) /)
		returns = returns (returns == "" ? "" : ".PP\n") \
			prose("Errors are negative errno values, which rdmanode_explain() puts into words.")
	gsub(/@/, "", summary[page])
	printf ".TH %s %s %s \"rdmanode %s\"\n.ad l\n.nh\n", toupper(name[page]), section[page], date,
		version >file
	put("NAME", name[page] " \\- " verbatim(summary[page]) "\n")
	put("LIBRARY", "librdmanode\n.RB ( \"pkg\\-config \\-\\-cflags \\-\\-libs rdmanode\" )\n")
	put("SYNOPSIS", ".nf\n.B #include <" header[page] ">\n.PP\n" synopsis(declared[page]) ".fi\n")
	put(declared[page] ~ /\{/ ? "MEMBERS" : "ARGUMENTS", text[page, "fields"])
	put("DESCRIPTION", text[page, "about"])
	put("RETURN VALUE", returns)
	put("SEE ALSO", see_also(page))
	close(file)
}

function write_topics(    i) {
	for (i = 1; i <= topics; i++) {
		printf ".SS %s\n%s", title[i], listed[i]
		if (plain[i] != "")
			printf ".PP\n.nf\n%s.fi\n", verbatim(plain[i])
	}
}

FILENAME !~ /\.h$/ {
	sub(/@DATE@/, date)
	sub(/@VERSION@/, version)
	if ($0 == "@TOPICS@")
		write_topics()
	else
		print
	next
}

FNR == 1 {
	if (!topics)
		title[topics = 1] = "Basics"
	next
}

/^\/\*\*$/ {
	getline
	begin_page(substr($0, 4))
	while ((getline) > 0 && $0 != " */")
		read_comment(substr($0, 4))
	next
}

code == "" && /^\/\*/ {
	for (remark = $0 "\n"; $0 !~ /\*\/$/ && (getline) > 0;)
		remark = remark $0 "\n"
	next
}

code == "" && /^$/ {
	if (remark ~ /^\/\* [^\n]* \*\/\n$/)
		title[++topics] = substr(remark, 4, length(remark) - 7)
	remark = ""
	next
}

# Includes, guards, and the names of other libraries' structs.
code == "" && (/^#(include|if|endif)|^#define [A-Z_]+$|^extern "C"|^}$/ || /^struct [a-z_]+;$/ && !/rdmanode/) {
	remark = ""
	next
}

{
	code = code $0 "\n"
	if (code ~ /^#/ ? !/\\$/ : code ~ /\{/ ? /^}|^[^\t].*};$/ : /;( *\/\*.*)?$/) {
		end_declaration(code)
		code = ""
	}
}

END {
	for (page = 1; page <= pages; page++)
		write_page(page)
	exit failed
}
