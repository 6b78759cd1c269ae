#!/usr/bin/perl
# Reads Markdown pages for the tests of the manual.
#
#   docs.pl commands PAGE        its shell commands, each ending in a zero byte
#   docs.pl manifests PAGE       its YAML blocks, other than Kubernetes objects, likewise
#   docs.pl steps PAGE           its blocks and inline commands: a kind and a text for each, likewise
#   docs.pl dead-links PAGE...   the relative links whose file or anchor is missing
use strict;
use warnings;
use File::Basename qw(dirname);

# parts PAGE: its blocks and its lines of prose in order, each as [KIND, TEXT].
# KIND is "prose", or a block's language, which is "sh" where none is given.
sub parts {
	open my $file, '<', $_[0] or die "$_[0]: $!\n";
	local $_ = do { local $/; <$file> };
	my @parts;
	while (/\G(?: *```(\w*)\n(.*?)^ *```\n|(?<=\n\n)((?: {4}[^\n]*\n(?:\n(?= {4}))?)+)|([^\n]*\n))/gms) {
		my ($language, $fenced, $indented, $line) = ($1, $2, $3, $4);
		push @parts, defined $fenced ? [$language || 'sh', $fenced]
			: defined $indented ? ['sh', $indented =~ s/^ {4}//gmr]
			: ['prose', $line];
	}
	return @parts;
}

# In a transcript, only the lines after a prompt are commands. A line with an arrow is a diagram,
# and a block that begins with a word in capitals is output.
sub block_commands {
	return if $_[0] =~ /^[A-Z]+ /;
	my $text = $_[0] =~ s/\\\n\s*/ /gr =~ s/\|\n\s*/| /gr;
	my @lines = $text =~ /^\$ /m ? $text =~ /^\$ (.*)/gm : split /\n/, $text;
	return grep { /\S/ && !/→|↑/ } map { s/(^|\s+)#( .*)?$//r } @lines;
}

# Inline code is a command if it is a program with an operand or a pipe. It is only
# a name if it has nothing but flags or subcommands, or has a PLACEHOLDER or an ellipsis.
sub inline_commands {
	my $program = qr{st-[a-z]+|stretcher|consul|serf|echo|curl|make|go|dpkg|rpm|tar|systemctl|journalctl|kubectl};
	return grep { /^(\w+=\S+ )*(($program) |tests\/\S+\.sh( |$))/ && !/…| [A-Z]{2,}\b/ && !/^\S+( -\S+)+$/ && !/^(consul|serf|tar|kubectl)( [a-z]+){1,2}$/ }
		map { s/\\\|/|/gr } $_[0] =~ /`([^`]+)`/g;
}

sub prose { join '', map { $_->[0] eq 'prose' ? $_->[1] : () } parts($_[0]) }

# anchors PAGE: the anchors that GitHub gives its headings.
sub anchors { map { lc(s/[^\w -]//gr) =~ tr/ /-/r } prose($_[0]) =~ /^#+ (.*)/gm }

sub dead_links {
	my ($page) = @_;
	return grep {
		my ($path, $anchor) = split /#/;
		$path = $path eq '' ? $page : dirname($page) . "/$path";
		!-e $path || defined $anchor && !grep { $_ eq $anchor } anchors($path);
	} grep { !m{^\w+://} } prose($page) =~ /\]\(([^)\s]+)\)/g;
}

my ($mode, @pages) = @ARGV;
for my $page (@pages) {
	if ($mode eq 'commands') {
		for (parts($page)) {
			my ($kind, $text) = @$_;
			print "$_\0" for $kind eq 'prose' ? inline_commands($text) : $kind =~ /^(sh|bash|shell|console)$/ ? block_commands($text) : ();
		}
	} elsif ($mode eq 'manifests') {
		print "$_->[1]\0" for grep { $_->[0] =~ /^ya?ml$/ && $_->[1] !~ /^\s*(apiVersion|spec|topologySpreadConstraints):|topologyKey:/m } parts($page);
	} elsif ($mode eq 'steps') {
		for (parts($page)) {
			my ($kind, $text) = @$_;
			print $kind eq 'prose' ? map { "inline\0$_\0" } inline_commands($text) : "$kind\0$text\0";
		}
	} elsif ($mode eq 'dead-links') {
		print "$page: $_\n" for dead_links($page);
	} else {
		die "unknown mode $mode\n";
	}
}
