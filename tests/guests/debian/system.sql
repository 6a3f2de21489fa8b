-- What leads SQLite to sensitive calls: mapped files that grow, modes of new files, threads that
-- sort, and the shell's commands.
pragma mmap_size = 100000000;
create table blobs as select number, zeroblob(900) as data from words;
pragma wal_checkpoint(truncate);
select count(*), sum(length(data)) from blobs;
insert into blobs select * from blobs;
pragma journal_mode = delete;
select count(*), sum(length(data)) from blobs;
pragma threads = 2;
pragma cache_size = 10;
create index by_data on blobs(data, number);
attach 'other.db' as other;
begin; create table other.copy as select * from words; delete from blobs where number % 3; commit;
select writefile('written', 'text', 384), readfile('written');
.backup backup.db
vacuum;
pragma integrity_check;
.system exit 0
.print done
