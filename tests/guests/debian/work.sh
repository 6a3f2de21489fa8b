# Pipelines, subshells, traps and jobs, over Debian's programs.
umask 022
trap 'echo "leaving with $?"' EXIT
trap 'echo "got USR1"' USR1
kill -USR1 $$
cut -d' ' -f1 words | sort | uniq -c | sort -k1nr -k2 | head -3 | tee kept
yes | head -2
(cd tree && x=inner && ls $x; exit 4)
echo "subshell $? ${x-unset} $(echo nested "$(wc -l <words)")"
cat <<END | tr a-z A-Z
a here document $((6 * 7))
END
mkfifo fifo
seq 3 >fifo &
paste -s fifo
wait $!
sleep 100 &
kill $!
wait $! 2>/dev/null
echo "killed $?"
timeout 0.1 sleep 100
echo "timed out $?"
ln -s inner/file tree/link
cp -a tree copy && mv copy moved && stat -c '%N %a %Y' moved/inner/file && cat moved/link
rm -r moved fifo
gzip -nk words && gzip -dc words.gz | xz -0 -T2 --block-size=99999 | xz -d -T2 | md5sum
missing 2>/dev/null
echo "missing $?"
exit 7
