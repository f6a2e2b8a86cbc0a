import io.aeron.Aeron;
import io.aeron.ExclusivePublication;
import io.aeron.Subscription;
import io.aeron.archive.Archive;
import io.aeron.archive.ArchiveThreadingMode;
import io.aeron.archive.ArchivingMediaDriver;
import io.aeron.archive.checksum.Checksums;
import io.aeron.archive.client.AeronArchive;
import io.aeron.archive.codecs.SourceLocation;
import io.aeron.archive.status.RecordingPos;
import io.aeron.driver.MediaDriver;
import io.aeron.driver.ThreadingMode;
import io.aeron.logbuffer.FragmentHandler;
import java.io.File;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Random;
import java.util.Scanner;
import org.agrona.concurrent.UnsafeBuffer;
import org.agrona.concurrent.YieldingIdleStrategy;
import org.agrona.concurrent.status.CountersReader;

/**
 * Runs Aeron Archive for the benchmark, over shared memory, with fdatasync and checksums on.
 *
 * <p>Each turn is two lines of input: an empty folder, and "RECORDS WAIT_EVERY", where 0 waits only at the end. The
 * answer is a line with the nanoseconds that recording took, those that a replay took, and the sum of the numbers that
 * the replayed records begin with. Aeron's threads spin, so they live only for a turn. The compiled code stays warm.
 */
public final class Harness implements AutoCloseable {
    private static final String CHANNEL = "aeron:ipc";
    /** Aeron demands these addresses, and never opens them for a local client. */
    private static final String UNUSED = "aeron:udp?endpoint=127.0.0.1:0";
    private static final int RECORD_SIZE = 64, RECORDED = 1001, REPLAYED = 1002, FDATASYNC = 1;

    private final ArchivingMediaDriver driver;
    private final Aeron aeron;
    private final AeronArchive archive;
    private long recording, end, replayed, sum;

    public static void main(String[] args) {
        for (Scanner in = new Scanner(System.in); in.hasNextLine(); in.nextLine()) {
            String answer; // given only once the threads have ended
            try (Harness harness = new Harness(args[0], new File(in.nextLine()))) {
                int records = in.nextInt(), waitEvery = in.nextInt();
                long recording = harness.record(records, waitEvery), replay = harness.replay(records);
                answer = recording + " " + replay + " " + harness.sum;
            }
            System.out.println(answer);
        }
    }

    /** The driver and the archive each get one thread, since there may be only two cores. */
    private Harness(String sharedMemory, File folder) {
        MediaDriver.Context media = new MediaDriver.Context()
            .aeronDirectoryName(sharedMemory).dirDeleteOnStart(true).dirDeleteOnShutdown(true)
            .threadingMode(ThreadingMode.SHARED).sharedIdleStrategy(YieldingIdleStrategy.INSTANCE)
            .termBufferSparseFile(false).ipcTermBufferLength(16 << 20).ipcMtuLength(8192);
        Archive.Context storage = new Archive.Context()
            .aeronDirectoryName(sharedMemory).archiveDir(folder)
            .threadingMode(ArchiveThreadingMode.SHARED).idleStrategySupplier(() -> YieldingIdleStrategy.INSTANCE)
            .fileSyncLevel(FDATASYNC).catalogFileSyncLevel(FDATASYNC)
            .recordChecksum(Checksums.crc32()).replayChecksum(Checksums.crc32())
            .controlChannelEnabled(false).recordingEventsEnabled(false).replicationChannel(UNUSED)
            .archiveClientContext(new AeronArchive.Context().controlResponseChannel(UNUSED));
        driver = ArchivingMediaDriver.launch(media, storage);
        aeron = Aeron.connect(new Aeron.Context().aeronDirectoryName(sharedMemory));
        archive = AeronArchive.connect(new AeronArchive.Context().aeron(aeron).controlResponseChannel(CHANNEL)
            .controlRequestChannel(storage.localControlChannel()).controlRequestStreamId(storage.localControlStreamId()));
    }

    /** Records are numbered from 1. One is durable once the recording's position has passed it. */
    private long record(int records, int waitEvery) {
        byte[] noise = new byte[RECORD_SIZE];
        new Random(1).nextBytes(noise);
        UnsafeBuffer record = new UnsafeBuffer(ByteBuffer.allocateDirect(RECORD_SIZE));
        record.putBytes(0, noise);

        archive.startRecording(CHANNEL, RECORDED, SourceLocation.LOCAL);
        try (ExclusivePublication publication = aeron.addExclusivePublication(CHANNEL, RECORDED)) {
            CountersReader counters = aeron.countersReader();
            int position;
            while ((position = RecordingPos.findCounterIdBySession(counters, publication.sessionId(), archive.archiveId())) < 0) {
                Thread.yield();
            }
            recording = RecordingPos.getRecordingId(counters, position);

            long began = System.nanoTime();
            for (int sent = 0; sent < records; ) {
                for (int last = waitEvery == 0 ? records : Math.min(sent + waitEvery, records); sent < last; ) {
                    record.putLong(0, ++sent, ByteOrder.LITTLE_ENDIAN);
                    while (publication.offer(record, 0, RECORD_SIZE) < 0) {
                        Thread.yield();
                    }
                }
                for (end = publication.position(); counters.getCounterValue(position) < end; ) {
                    Thread.yield();
                }
            }
            return System.nanoTime() - began;
        }
    }

    private long replay(int records) {
        FragmentHandler add = (buffer, offset, length, header) -> {
            replayed++;
            sum += buffer.getLong(offset, ByteOrder.LITTLE_ENDIAN);
        };
        long began = System.nanoTime();
        try (Subscription subscription = archive.replay(recording, 0, end, CHANNEL, REPLAYED)) {
            while (replayed < records) {
                if (subscription.poll(add, 1024) == 0) {
                    Thread.yield();
                }
            }
            return System.nanoTime() - began;
        }
    }

    @Override
    public void close() {
        archive.close();
        aeron.close();
        driver.close();
    }
}
