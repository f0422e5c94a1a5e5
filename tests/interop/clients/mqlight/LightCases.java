import static org.junit.Assert.*;

import com.ibm.mqlight.api.*;

import java.util.List;

/** IBM's Java client. cases.js has the same cases for the Node client. */
public class LightCases extends LightScenario {
    private Client sender;
    private Client receiver;

    @Override
    void prepare() throws Exception {
        sender = start("sender");
        receiver = start("receiver");
    }

    private void reconnectReceiver() throws Exception {
        receiver.stop();
        receiver = start("receiver");
    }

    public void everyPairOfQualitiesDelivers() throws Exception {
        for (QOS receiving : QOS.values()) {
            String topic = name + "/" + receiving;
            Inbox inbox = receiver.subscribe(topic, SubscribeOptions.builder().setQos(receiving));
            for (QOS sending : QOS.values()) {
                SendOptions options = SendOptions.builder().setQos(sending).build();
                complete(done -> sender.api.send(topic, "" + sending, null, options, done, null));
                assertEquals(topic, inbox.expect("" + sending).getTopic());
            }
        }
    }

    public void wildcardsMatchLevels() throws Exception {
        Inbox one = receiver.subscribe(name + "/+/end", atLeastOnce());
        Inbox any = receiver.subscribe(name + "/#", atLeastOnce());
        List<String> suffixes = List.of("", "/a/b/end", "/a/end", "//end");
        for (String suffix : suffixes) {
            sender.send(name + suffix, "at" + suffix);
        }
        assertEquals(name + "//end", one.expect("at/a/end", "at//end").getTopic());
        assertEquals(
                name + "/#",
                any.expect("at", "at/a/b/end", "at/a/end", "at//end").getTopicPattern());
    }

    public void aPublishedWildcardIsRefused() throws Exception {
        Inbox inbox = receiver.subscribe(name + "/#", atLeastOnce());
        Exception refusal = assertThrows(Exception.class, () -> sender.send(name + "/#", "wild"));
        assertTrue(refusal.toString(), refusal.getMessage().contains("wildcard"));
        sender.send(name, "tame");
        inbox.expect("tame");
    }

    public void aShareDividesTheWork() throws Exception {
        Inbox first = receiver.subscribe(name, atLeastOnce().setShare("workers"));
        Inbox second = sender.subscribe(name, atLeastOnce().setShare("workers"));
        Inbox auditor = receiver.subscribe(name, atLeastOnce().setShare("auditors"));
        sender.send(name, "work", "work", "work", "work");
        assertEquals("workers", first.expect("work", "work").getShare());
        second.expect("work", "work");
        auditor.expect("work", "work", "work", "work");
    }

    public void onlyUnconfirmedMessagesComeAgain() throws Exception {
        Inbox inbox = receiver.subscribe(name, lasting().setAutoConfirm(false));
        sender.send(name, "confirmed", "unconfirmed");
        Delivery first = inbox.expect("confirmed");
        inbox.expect("unconfirmed");
        first.confirm();
        receiver.send(name + "/elsewhere", "follows the confirmation");
        reconnectReceiver();
        receiver.subscribe(name, lasting()).expect("unconfirmed");
    }

    public void creditCapsUnconfirmedMessages() throws Exception {
        Inbox inbox = receiver.subscribe(name, atLeastOnce().setAutoConfirm(false).setCredit(2));
        sender.send(name, "1", "2", "3");
        List<Delivery> held = List.of(inbox.expect("1"), inbox.expect("2"));
        inbox.expectQuiet();
        held.forEach(Delivery::confirm);
        inbox.expect("3");
    }

    public void withoutCreditMessagesWait() throws Exception {
        Inbox inbox = receiver.subscribe(name, lasting().setCredit(0));
        sender.send(name, "waiting");
        inbox.expectQuiet();
        reconnectReceiver();
        receiver.subscribe(name, lasting()).expect("waiting");
    }

    public void withoutTtlADestinationEndsWithItsSubscriber() throws Exception {
        receiver.subscribe(name, atLeastOnce());
        receiver.subscribe(name, atLeastOnce().setShare("workers"));
        awaitAnswer(2, "subscriptions", name);
        receiver.stop();
        awaitAnswer(0, "subscriptions", name);
    }

    public void eachSubscribeReplacesTheTtl() throws Exception {
        receiver.subscribe(name, lasting());
        reconnectReceiver();
        awaitAnswer(1, "subscriptions", name);
        receiver.subscribe(name, atLeastOnce().setTtl(1000));
        receiver.stop();
        awaitAnswer(0, "subscriptions", name);
    }

    public void unsubscribeKeepsTheDestinationUnlessTtlIsZero() throws Exception {
        for (String share : new String[] {null, "workers"}) {
            receiver.subscribe(name, lasting().setShare(share));
            complete(done -> receiver.api.unsubscribe(name, share, done, null));
            sender.send(name, "kept");
            receiver.subscribe(name, lasting().setShare(share)).expect("kept");
            complete(done -> receiver.api.unsubscribe(name, share, 0, done, null));
            awaitAnswer(0, "subscriptions", name);
        }
    }

    public void aShareOutlivesOneMemberUnsubscribing() throws Exception {
        receiver.subscribe(name, lasting().setShare("workers"));
        Inbox staying = sender.subscribe(name, lasting().setShare("workers"));
        complete(done -> receiver.api.unsubscribe(name, "workers", 0, done, null));
        sender.send(name, "1", "2");
        staying.expect("1", "2");
    }

    public void messagesExpireAndShowTheirTtl() throws Exception {
        receiver.subscribe(name, lasting().setCredit(0));
        for (long ttl : new long[] {1, 3_600_000}) {
            SendOptions options =
                    SendOptions.builder().setQos(QOS.AT_LEAST_ONCE).setTtl(ttl).build();
            complete(done -> sender.api.send(name, "" + ttl, null, options, done, null));
        }
        Thread.sleep(20);
        reconnectReceiver();
        long left = receiver.subscribe(name, lasting()).expect("3600000").getTtl();
        assertTrue("" + left, left > 0 && left < 3_600_000);
    }

    public void aNewerClientTakesOver() throws Exception {
        receiver.subscribe(name, lasting().setCredit(0));
        sender.send(name, "inherited");
        Client newer = start("receiver");
        assertEquals(ReplacedException.class, next(receiver.events).getClass());
        newer.subscribe(name, lasting()).expect("inherited");
    }

    public void aSubscriberReconnectsByItself() throws Exception {
        Inbox inbox = receiver.subscribe(name, lasting());
        sender.stop();
        CaseRunner.ask("crash");
        start("sender").send(name, "after");
        inbox.expect("after");
    }

    public void atLeastOnceSurvivesACrash() throws Exception {
        receiver.subscribe(name, lasting());
        receiver.stop();
        sender.send(name, "stored");
        sender.stop();
        CaseRunner.ask("crash");
        start("receiver").subscribe(name, lasting()).expect("stored");
    }
}
